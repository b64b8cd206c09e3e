"""Transformers for pipelines. In a pipeline file: `use = "pipequant.features.Haralick"`."""

from pipequant.evaluation.extractors.base import Extractor
from pipequant.evaluation.extractors.cnn import VGG16, InceptionV3
from pipequant.evaluation.extractors.preparation import Text, Tidy
from pipequant.evaluation.extractors.simple import Haralick, PerImage, Pixels

__all__ = ["VGG16", "Extractor", "Haralick", "InceptionV3", "PerImage", "Pixels", "Text", "Tidy"]
