"""Runs one convolution, as a program outside the project would."""

import numpy as np

import convoy

y = convoy.conv(np.array([[[1, 2, 3, 4]]], np.float32), np.array([[[10, 1]]], np.float32))
assert y.tolist() == [[[12, 23, 34]]]
