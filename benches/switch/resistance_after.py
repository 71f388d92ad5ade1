"""Effective resistances in a random network. Prints the seconds spent on its matrix, then the answers."""

import sys
import time

import networkx as nx
import numpy as np

import conjugo

G = nx.connected_watts_strogatz_graph(int(sys.argv[1]), 6, 0.1, seed=0)
pairs = np.random.default_rng(0).choice(len(G), (20, 2), replace=False)

start = time.perf_counter()
L = nx.laplacian_matrix(G).astype(float)
currents = np.zeros((len(G), len(pairs)))
currents[pairs.T, range(len(pairs))] = [[1], [-1]]
voltages = conjugo.solve(L, currents).x
resistances = (currents * voltages).sum(axis=0)
print(time.perf_counter() - start, *resistances)
