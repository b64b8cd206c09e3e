"""Transformers for pipelines. In a pipeline file: `use = "pipequant.features.Haralick"`."""

from pipequant.features.base import Extractor, ImageStep
from pipequant.features.cnn import VGG16, InceptionV3
from pipequant.features.image_steps import CLAHE, Augment, CenterCrop, Denoise, ImageFunction, Resize
from pipequant.features.preparation import Text, Tidy
from pipequant.features.pretrained import Pretrained, SentenceEmbedding
from pipequant.features.simple import Haralick, PerImage, Pixels
from pipequant.features.stains import NormaliseStain

__all__ = [
    "CLAHE",
    "VGG16",
    "Augment",
    "CenterCrop",
    "Denoise",
    "Extractor",
    "Haralick",
    "ImageFunction",
    "ImageStep",
    "InceptionV3",
    "NormaliseStain",
    "PerImage",
    "Pixels",
    "Pretrained",
    "Resize",
    "SentenceEmbedding",
    "Text",
    "Tidy",
]
