"""Write startups.csv: invented rows with the summary figures of the "50 Startups" table.

Run it from anywhere: python data/make_startups.py
"""

from pathlib import Path

import numpy as np
import pandas as pd

COLUMNS = ["R&D Spend", "Administration", "Marketing Spend", "Profit"]
COUNTS = {"California": 17, "Florida": 16, "New York": 17}
MEANS = {
    "California": [64657.674118, 120746.507059, 182540.929412, 103905.175294],
    "Florida": [80724.016250, 121768.897500, 247323.551250, 118774.024375],
    "New York": [76195.062353, 121543.470588, 205346.015882, 113756.446471],
}
COVARIANCE = np.array(
    [
        [2107017150.1675, 311173890.6712, 4065495345.1494, 1800006569.8082],
        [311173890.6712, 784997271.2455, -110169008.9897, 226667335.9232],
        [4065495345.1494, -110169008.9897, 14954920097.4238, 3685778607.1161],
        [1800006569.8082, 226667335.9232, 3685778607.1161, 1624588173.4112],
    ]
)


def make_startups(seed: int = 0) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    states = pd.Series(np.repeat(list(COUNTS), list(COUNTS.values())))
    means = np.array([MEANS[state] for state in states])
    # The covariance is that between the states plus that within them.
    within = np.linalg.cholesky(COVARIANCE - np.cov(means.T))
    while True:
        noise = pd.DataFrame(rng.uniform(-1, 1, means.shape))
        noise[3] = rng.normal(size=len(noise))  # what spending leaves unexplained of profit
        noise = (noise - noise.groupby(states).transform("mean")).to_numpy()
        white = np.linalg.solve(np.linalg.cholesky(np.cov(noise.T)), noise.T)
        values = (means + (within @ white).T).round(2)
        if values.min() >= 0:
            break
    table = pd.DataFrame(values, columns=COLUMNS)
    table.insert(3, "State", states)
    return table.sort_values("Profit", ascending=False, ignore_index=True)


if __name__ == "__main__":
    path = Path(__file__).with_name("startups.csv")
    make_startups().to_csv(path, index=False, float_format="%.2f", lineterminator="\n")
