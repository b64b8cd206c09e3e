"""Transformers for pipelines. In a pipeline file: `use = "pipequant.features.Haralick"`."""

from pipequant.features.base import Extractor
from pipequant.features.cnn import VGG16, InceptionV3
from pipequant.features.preparation import Text, Tidy
from pipequant.features.simple import Haralick, PerImage, Pixels

__all__ = ["VGG16", "Extractor", "Haralick", "InceptionV3", "PerImage", "Pixels", "Text", "Tidy"]
