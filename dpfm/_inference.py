"""From an estimator's arguments to an inference method and its data."""

from collections.abc import Sequence
from typing import Any

from dpfm._counts import as_names, split_tokens
from dpfm._data.matching import in_columns
from dpfm._data.sources import InMemory, Source, is_dask_array, is_streamed, open_source
from dpfm._early_stopping import Validation
from dpfm._fit import online as _online
from dpfm._fit.gibbs import Gibbs
from dpfm._fit.svi import LocalSvi, Svi
from dpfm._model import Structure
from dpfm._schedules import resolve_schedule
from dpfm._settings import MAX_ROWS, check_run_settings, resolve_seed, resolve_structure
from dpfm._training import TrainableModel, Watch
from dpfm._utils.checks import whole_number
from dpfm._utils.native import Array


def _chosen_names(given: Sequence[str] | None, own: Array | None, n_features: int) -> Array | None:
    names = own if given is None else as_names(given)
    if names is not None and len(names) != n_features:
        raise ValueError(f"There are {len(names)} feature_names for {n_features} columns.")
    return names


def _method(inference: str, source: Source) -> type[Gibbs | Svi]:
    if not source.is_distributed:
        return Gibbs if inference == "gibbs" else LocalSvi
    from dpfm._fit.dask.gibbs import ClusterGibbs
    from dpfm._fit.dask.svi import ClusterSvi

    return ClusterGibbs if inference == "gibbs" else ClusterSvi


class InferredModel(TrainableModel):
    def _keep_settings(self, arguments: dict[str, Any]) -> None:
        """Store a constructor's ``locals()``, untouched, as scikit-learn requires."""
        for name, value in arguments.items():
            if name != "self":
                setattr(self, name, value)

    def _checked_settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = self.get_params()
        check_run_settings(settings)
        resolve_schedule(settings)
        return settings

    def _source(self, X: Any, client: Any) -> Source:
        total_samples = self._checked_settings()["total_samples"]
        if client is not None or is_dask_array(X):
            from dpfm._data.partitions import ClusterSource, Partitions

            return ClusterSource(Partitions.of(X, client))
        return open_source(X, total_samples) if is_streamed(X) else InMemory(self._table(X))

    def _fit(
        self,
        source: Source,
        structure: Structure,
        feature_names: Sequence[str] | None,
        validation: Any,
        watch: Watch,
        **fitted: Any,
    ) -> None:
        settings = self.get_params()
        names = _chosen_names(feature_names, source.feature_names, source.n_features)
        if validation is not None:
            watch.validation = self._validation(validation, source, names)
        method = _method(settings["inference"], source)(settings, structure, source)
        self._train(
            self._open_run(method, watch),
            watch,
            _feature_names=names,
            _recipe=source.recipe,
            _given_names=(),
            **fitted,
        )

    def _validation(self, rows: Any, source: Source, names: Array | None) -> Validation:
        settings, n_features = self.get_params(), source.n_features
        fold = source.recipe.merge_spellings is not False
        table = in_columns(self._table(rows, "validation"), "validation", names, fold)
        observed, held_out = split_tokens(table.matrix, 0.2, 0)
        if observed.shape[1] != n_features:
            raise ValueError(f"validation has {observed.shape[1]} columns, but X has {n_features}.")
        if not held_out.nnz:
            raise ValueError("validation has too few tokens to hold any out.")
        return Validation(
            observed, held_out, settings["evaluate_every"], settings["n_iter_no_change"]
        )

    def _partial_fit(
        self, X: Any, feature_names: Sequence[str] | None, total_samples: int | None
    ) -> None:
        settings = self._checked_settings()
        if self.__sklearn_is_fitted__():
            posterior, batch, names = self._posterior, self._new_rows(X).matrix, self._feature_names
            recipe = self._recipe
        else:
            table = self._table(X)
            batch, names, recipe = table.matrix, table.feature_names, table._recipe
            structure = resolve_structure(settings, batch.shape[1])
            seed = resolve_seed(self.random_state)
            posterior = _online.blank_posterior(structure, seed, batch, settings["n_chains"])
        names = _chosen_names(feature_names, names, batch.shape[1])
        if total_samples is None:
            total_samples = settings["total_samples"] or posterior.n_rows + batch.shape[0]
        n_rows = whole_number("total_samples", total_samples, batch.shape[0], MAX_ROWS)
        self._stored = _online.update(posterior, batch, settings, n_rows, self._threads())
        self._run, self._feature_names, self._recipe = None, names, recipe
