"""Write orders.csv and new_orders.csv: synthetic prescriptions, one line for each order."""

import numpy as np
import pandas as pd

REGIMENS = {
    "heart": [
        ["Furosemide", "Spironolactone", "Carvedilol", "Potassium chloride"],
        ["Aspirin", "Atorvastatin", "Clopidogrel", "Nitroglycerin"],
        ["Warfarin", "Digoxin", "Amiodarone", "Diltiazem"],
    ],
    "surgery": [
        ["Oxycodone", "Acetaminophen", "Docusate", "Senna"],
        ["Propofol", "Fentanyl", "Ondansetron", "Cefazolin"],
    ],
    "lungs": [
        ["Albuterol", "Ipratropium", "Prednisone", "Tiotropium"],
        ["Ceftriaxone", "Azithromycin", "Guaifenesin", "Vancomycin"],
    ],
}

rng = np.random.default_rng(0)
lines = []
for patient in range(2200):
    regimens = list(REGIMENS.values())[rng.integers(len(REGIMENS))]
    for regimen in rng.choice(regimens, rng.integers(1, 4)):
        for drug in rng.choice(regimen, 1 + rng.poisson(5)):
            lines.append((f"{patient:05}", drug.upper() if rng.random() < 0.05 else drug))
orders = pd.DataFrame(lines, columns=["patient", "drug"])
orders[orders.patient < "02000"].to_csv("orders.csv", index=False)
orders[orders.patient >= "02000"].to_csv("new_orders.csv", index=False)
