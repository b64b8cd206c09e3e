import numpy as np


def first_columns(X, count):
    return np.asarray(X)[:, :count]


def row_means(image):
    return image.mean(axis=0)
