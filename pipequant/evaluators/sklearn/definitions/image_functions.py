"""In a pipeline for images, a plain function gets one image at a time, and gives an image or its features."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer

from pipequant.data.images import ImageRef
from pipequant.evaluators.sklearn.definitions.definition import Definition, Steps, links
from pipequant.features import Augment, Extractor, ImageFunction, ImageStep, PerImage


def per_image(steps: Steps, example: ImageRef | None) -> Steps:
    """The steps with their functions wrapped, as far as images reach.

    A function gives an image if an extractor or an image step follows it. If only another function does,
    its result for the `example` decides.
    """
    wrapped, names = dict(steps), list(steps)
    for index, step in enumerate(names):
        later = [each for name in names[index + 1 :] for each in steps[name].values()]
        is_followed = any(_takes_images(link) for each in later for link in links(each.template))
        following = steps[names[index + 1]].values() if later else ()
        probe = example if any(each.leads_with_function for each in following) else None
        wrapped[step] = {name: _wrapped(each, is_followed, probe) for name, each in steps[step].items()}
        if not any(all(map(_gives_images, links(each.template))) for each in wrapped[step].values()):
            break
    return wrapped


def _wrapped(definition: Definition, is_followed: bool, probe: ImageRef | None) -> Definition:
    chain, swaps = links(definition.template), {}
    for place, link in enumerate(chain):
        if type(link) is FunctionTransformer and (place or definition.leads_with_function):
            gives_image = is_followed or any(map(_takes_images, chain[place + 1 :]))
            if not gives_image and probe and len(chain) == 1:
                gives_image = _returns_an_image(definition.example(), probe)
            swaps[id(link)] = (ImageFunction if gives_image else PerImage)(link.func, link.kw_args)
        if not _gives_images(swaps.get(id(link), link)):
            break

    def swapped(estimator: Any) -> Any:
        if isinstance(estimator, Pipeline):
            return type(estimator)([(name, swapped(each)) for name, each in estimator.steps])
        return swaps.get(id(estimator), estimator)

    return (
        replace(definition, template=swapped(definition.template), leads_with_function=False)
        if swaps
        else definition
    )


def _gives_images(estimator: Any) -> bool:
    return isinstance(estimator, ImageStep | Augment)


def _takes_images(estimator: Any) -> bool:
    return _gives_images(estimator) or isinstance(estimator, Extractor)


def _returns_an_image(transformer: FunctionTransformer, image: ImageRef) -> bool:
    try:
        [edited] = ImageFunction(transformer.func, transformer.kw_args).transform([image])
        return min(edited.pixels().shape[:2]) > 1
    except Exception:  # if the function itself is at fault, its rows will say so
        return False
