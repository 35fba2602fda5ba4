"""Write posts.csv: a year of synthetic posts by the members of two parties.

The Green party writes more about the climate, the Blue party more about taxes, and both write about
a flood around day 200. Where Blue posts say "warming", Green ones often say "crisis".
"""

import numpy as np
import pandas as pd

THEMES = {
    "climate": "climate carbon emissions solar wind coal warming turbines forests pollution",
    "taxes": "taxes budget deficit income spending debt business wages prices pensions",
    "flood": "flood river rain rescue dam damage shelter storm sandbags evacuation",
    "health": "hospital doctors nurses patients clinic vaccine surgery waiting medicine beds",
    "schools": "school teachers pupils exams classes university lessons reading grades library",
    "transport": "trains buses roads traffic fares bridge cycling station tunnel parking",
}

rng = np.random.default_rng(0)
words = " ".join(THEMES.values()).split()
frequencies = 1 / np.arange(2, 12)
topics = np.kron(np.eye(len(THEMES)), frequencies / frequencies.sum())
authors, days = rng.integers(40, size=800), rng.integers(1, 366, size=800)
is_green = authors % 2 == 1
interests = rng.gamma(20, 0.01, (40, len(THEMES)))[authors]
interests[is_green, 0] *= 2.5
interests[~is_green, 1] *= 2.5
interests[:, 2] *= 0.2 + 6 * np.exp(-(((days - 200) / 25) ** 2))
texts = [" ".join(rng.choice(words, 30, p=rng.dirichlet(own) @ topics)) for own in interests]
for post in np.flatnonzero(is_green & (rng.random(800) < 0.8)):
    texts[post] = texts[post].replace("warming", "crisis")
posts = {"author": [f"member{at}" for at in authors], "party": np.where(is_green, "Green", "Blue")}
pd.DataFrame(posts | {"day": days, "text": texts}).to_csv("posts.csv", index=False)
