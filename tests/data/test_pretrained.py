"""Real backbones and a real sentence encoder, on a few inputs, against their own libraries."""

import json
from pathlib import Path

import numpy as np
import pytest
from material import needs
from pictures import class_folders, extracted
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_union

import pipequant as pq
from pipequant import PipequantError
from pipequant.evaluators import grammar
from pipequant.evaluators.sklearn.definitions.reading import load_pipeline
from pipequant.features import Pixels, Pretrained, SentenceEmbedding, pretrained, torch_networks
from pipequant.features.convolutions import speed_up

needs("torch", "transformers", "sentence_transformers")

PATHS = sorted((Path(__file__).parents[1] / "files/cnn-reference").glob("*.png"))


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PIPEQUANT_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def passes(monkeypatch):
    calls, forward = [], torch_networks.Backbone.forward
    monkeypatch.setattr(
        torch_networks.Backbone, "forward", lambda *both: calls.append(len(both[1])) or forward(*both)
    )
    return calls


def tiny_model(folder, seed=0):
    import torch
    from transformers import ViTConfig, ViTForImageClassification

    torch.manual_seed(seed)
    config = ViTConfig(
        hidden_size=16, num_hidden_layers=2, num_attention_heads=2, intermediate_size=16, image_size=32
    )
    ViTForImageClassification(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(
        '{"image_processor_type": "ViTImageProcessor", "size": 32}'
    )
    return str(folder)


@pytest.mark.parametrize("name", ["facebook/dinov2-small", "microsoft/resnet-50"])
def test_one_pass_gives_every_pooling_as_transformers_does(name, passes):
    import torch
    from transformers import AutoImageProcessor, AutoModel

    inputs = AutoImageProcessor.from_pretrained(name)(
        [Image.open(each).convert("RGB") for each in PATHS], return_tensors="pt"
    )
    with torch.inference_mode():
        output = AutoModel.from_pretrained(name)(**inputs)
    state = output.last_hidden_state
    places = state[:, 1:] if state.ndim == 3 else state.flatten(2).transpose(1, 2)
    own = extracted([Pretrained(name, precision="float32")], PATHS, threads=1)[0].features
    both = Pretrained(name, "mean+max", precision="float32").transform(PATHS)
    assert own == pytest.approx(output.pooler_output.flatten(1).numpy(), abs=1e-3)
    assert both == pytest.approx(np.hstack([places.mean(1), places.amax(1)]), abs=1e-3)
    assert passes == [2]


def test_weights_precision_and_size_are_in_the_key_and_the_folders_place_is_not(tmp_path, passes):
    def features(folder, **options):
        return Pretrained(str(folder), **{"precision": "float32"} | options).transform(PATHS[:1])

    first = features(tiny_model(tmp_path / "a"))
    assert np.array_equal(
        features(tmp_path / "a", pooling="cls"), first
    )  # and not a pooler with random weights
    assert np.array_equal(features((tmp_path / "a").rename(tmp_path / "b")), first) and len(passes) == 1
    rough = features(tmp_path / "b", precision="bfloat16")
    assert not np.array_equal(rough, first) and rough == pytest.approx(first, abs=0.1)
    assert not np.allclose(features(tmp_path / "b", size=64), first)
    assert not np.allclose(features(tiny_model(tmp_path / "b", seed=1)), first, atol=0.1)


def test_a_cpu_with_bfloat16_uses_it_except_under_batch_normalisation(tmp_path, monkeypatch):
    from transformers import ResNetConfig, ResNetModel

    monkeypatch.setattr(pretrained, "_cpu_has_bfloat16", lambda: True)
    vit, resnet = tiny_model(tmp_path / "vit"), tiny_model(tmp_path / "resnet")
    ResNetModel(ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1])).save_pretrained(resnet)
    for name, same, other in (vit, "bfloat16", "float32"), (resnet, "float32", "bfloat16"):
        automatic = Pretrained(name).transform(PATHS)
        assert np.array_equal(automatic, Pretrained(name, precision=same).transform(PATHS))
        assert not np.array_equal(automatic, Pretrained(name, precision=other).transform(PATHS))


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_table_is_not_continued_in_another_precision(tmp_path, monkeypatch, is_nested):
    folder, network = class_folders(tmp_path / "cells", 4), Pretrained(tiny_model(tmp_path / "vit"))
    steps = {"extract": {"vit": make_union(network, Pixels(2)) if is_nested else network}}
    steps["learn"] = {"logistic": LogisticRegression()}

    def definitions(precision):
        monkeypatch.setenv("PIPEQUANT_PRECISION", precision)
        return load_pipeline(steps).fingerprints

    assert definitions("float32") != definitions("bfloat16")
    assert not load_pipeline(steps).is_pinned("extract", "vit")
    if not is_nested:
        pq.grid(steps, folder, cv=2, test_size=0, jobs=1, out=tmp_path / "t.parquet")
        definitions("float32")
        with pytest.raises(PipequantError, match=r"another precision.*PIPEQUANT_PRECISION=bfloat16"):
            pq.grid(steps, folder, cv=2, test_size=0, jobs=1, out=tmp_path / "t.parquet", version="1")


def test_a_hub_model_is_known_by_its_commit():
    commit = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
    assert commit in Pretrained("facebook/dinov2-small").identity()


@pytest.mark.parametrize("kind", ["CLIP", "ViTMAE"])
def test_models_for_text_too_and_masked_ones_give_their_class_token(tmp_path, kind):
    import torch
    import transformers

    layers = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    vision = layers | {"image_size": 32, "patch_size": 8}
    settings = {"text_config": layers, "vision_config": vision} if kind == "CLIP" else vision
    model = getattr(transformers, f"{kind}Model")(getattr(transformers, f"{kind}Config")(**settings)).eval()
    model.save_pretrained(tiny_model(tmp_path))
    processor = transformers.AutoImageProcessor.from_pretrained(tmp_path)
    inputs = processor([Image.open(each).convert("RGB") for each in PATHS], return_tensors="pt")
    model.config.mask_ratio = 0.0
    with torch.inference_mode():
        expected = getattr(model, "vision_model", model)(**inputs).last_hidden_state[:, 0].numpy()
    features = Pretrained(str(tmp_path), "cls", precision="float32").transform(PATHS)
    assert features == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("is_reused", [False, True])
def test_batch_normalisation_is_folded_only_if_that_changes_nothing(is_reused):
    import torch

    if not torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        pytest.skip("folding is for x86")
    network = torch.nn.Sequential(torch.nn.Conv2d(3, 4, 3), torch.nn.BatchNorm2d(4)).eval()
    network[1].running_mean += 1

    @torch.inference_mode()
    def run(side=8):
        maps = network[0](torch.arange(3.0 * side**2).reshape(1, 3, side, side).sin())
        return (network[1](maps) + maps * is_reused).numpy()

    expected = run(11)
    speed_up(network, run)
    assert ("forward" in vars(network[0])) != is_reused
    assert run(11) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("kind", [Pretrained, SentenceEmbedding])
def test_a_models_own_code_is_not_run_unasked(tmp_path, kind):
    folder, mark = Path(tiny_model(tmp_path / "model")), tmp_path / "was run"
    config = json.loads((folder / "config.json").read_text())
    config |= {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "modules.json").write_text('[{"idx": 0, "name": "0", "path": "", "type": "own.Model"}]')
    (folder / "own.py").write_text(f"open({str(mark)!r}, 'w').close()")
    with pytest.raises(PipequantError, match="trust_remote_code"):
        kind(str(folder)).transform(PATHS if kind is Pretrained else ["a text"])
    assert not mark.exists()


def test_bad_settings_are_named(tmp_path):
    causes = {
        "no config.json": Pretrained(str(tmp_path)),
        "Can't load image processor": Pretrained(SentenceEmbedding().model),
        "Did you mean 'mean'": Pretrained(pooling="cls+maen"),
    }
    for cause, extractor in causes.items():
        with pytest.raises(PipequantError, match=cause):
            extractor.transform(PATHS)


def test_sentences_are_embedded_as_their_library_does_and_cached(monkeypatch):
    from sentence_transformers import SentenceTransformer

    texts = ["The cell has a lobed nucleus and pale granules.", "", "Rust"]
    expected = SentenceTransformer(SentenceEmbedding().model).encode(texts, normalize_embeddings=True)
    assert SentenceEmbedding(precision="float32").transform(texts) == pytest.approx(expected, abs=1e-5)
    monkeypatch.setattr(torch_networks.SentenceEncoder, "forward", None)
    positive, negative = np.hsplit(
        SentenceEmbedding(non_negative=True, precision="float32").transform(texts), 2
    )
    assert min(positive.min(), negative.min()) == 0 and positive - negative == pytest.approx(
        expected, abs=1e-5
    )


def test_the_built_in_pipeline_runs_and_its_winner_needs_no_second_pass(tmp_path, passes):
    folder = class_folders(tmp_path / "cells", 4)
    table = pq.grid(
        "pretrained", folder, cv=2, test_size=0, jobs=1, scoring="accuracy", out=tmp_path / "t.parquet"
    )
    assert table.frame()["failure"].drop_nulls().to_list() == []
    labels = pq.predict(tmp_path / "t.parquet", folder, folder / "wide", configuration={"extraction": "both"})
    assert labels["prediction"].to_list() == ["wide"] * 4 and passes == []


def test_text_has_an_embedding_only_with_the_extra(monkeypatch):
    assert load_pipeline("text").size == 150
    monkeypatch.setattr(grammar, "find_spec", lambda name: None)
    assert load_pipeline("text").size == 120
