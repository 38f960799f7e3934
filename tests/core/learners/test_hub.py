"""A published encoder gives its own library's codes, and what can't be trusted or used is refused."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn.functional import normalize

from greedy_core.errors import InputError
from greedy_core.learners.hub import files
from greedy_core.readers.notes import Notes
from greedy_core.training.session import Session
from tests.support.tables import people, prepared, trained
from tests.support.texts import MOST_TOKENS, messages, photo_encoder, text_encoder

TEXTS = [*messages(40)["text"], "card", "my loan " * 20]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    table = messages(len(TEXTS)).assign(text=TEXTS)[["text", "topic"]]
    return prepared(tmp_path_factory.mktemp("data"), train=table, target="topic", types={"text": "text"})


def on(data, model, session=None, **settings):
    return trained(data, [{"kind": "hub", "model": str(model), **settings}], session=session)


@pytest.mark.parametrize("pooling", ["mean_tokens", "cls_token", "max_tokens"])
def test_texts_get_the_librarys_codes_and_cuts_are_counted(data, tmp_path, pooling):
    from transformers import AutoModel, AutoTokenizer

    session = Session()
    model = on(data, text_encoder(tmp_path, pooling), session)
    tokenizer, network = AutoTokenizer.from_pretrained(tmp_path), AutoModel.from_pretrained(tmp_path)
    pool = {"mean_tokens": lambda t: t.mean(0), "cls_token": lambda t: t[0], "max_tokens": lambda t: t.amax(0)}[pooling]
    inputs = [tokenizer(text, truncation=True, max_length=MOST_TOKENS, return_tensors="pt") for text in TEXTS]
    expected = normalize(torch.stack([pool(network(**one).last_hidden_state[0]) for one in inputs])).detach()

    notes = Notes()
    np.testing.assert_allclose(model.embed({"text": TEXTS}, notes=notes), expected, atol=1e-5)
    assert notes == session.warnings == [f"Texts were cut to the {MOST_TOKENS} tokens that {tmp_path} reads: 1."]


@pytest.mark.parametrize("shape", [(24, 30, 3), (24, 30)])
def test_photos_get_the_librarys_codes(tmp_path, shape):
    from transformers import AutoImageProcessor, AutoModel

    photos = np.random.default_rng(0).integers(0, 256, (5, *shape), np.uint8)
    folder = photo_encoder(tmp_path / "encoder")
    model = on(prepared(tmp_path, train=photos), folder)
    inputs = AutoImageProcessor.from_pretrained(folder, backend="pil")(
        [Image.fromarray(photo).convert("RGB") for photo in photos], return_tensors="pt"
    )
    expected = AutoModel.from_pretrained(folder)(**inputs).pooler_output.detach()
    np.testing.assert_allclose(model.embed(photos), expected, atol=1e-5)


SIZES = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
BERT_LIKE = SIZES | {"intermediate_size": 16, "max_position_embeddings": 34, "pad_token_id": 1}
PHOTOS = np.random.default_rng(0).integers(0, 256, (5, 24, 30, 3), np.uint8)


def saved(folder, kind, **sizes):
    """Save a model of that architecture with random weights, and give the library's own copy of it."""
    from transformers import AutoConfig, AutoModel

    torch.manual_seed(0)
    network = AutoModel.from_config(AutoConfig.for_model(kind, **sizes)).eval()
    network.save_pretrained(folder)
    return network


def with_processor(folder, kind="ViTImageProcessor", **options):
    options |= {"image_processor_type": kind, "size": {"height": 16, "width": 16}}
    (folder / "preprocessor_config.json").write_text(json.dumps(options))
    return folder


@pytest.mark.parametrize(
    ("kind", "sizes", "side", "most"),
    [
        ("bert", BERT_LIKE, "left", 34),
        ("roberta", BERT_LIKE, "right", 32),
        ("fnet", BERT_LIKE, "right", 34),  # it has no mask, so padding on either side is mixed in
        ("xlnet", {"d_model": 16, "n_layer": 1, "n_head": 2, "d_inner": 16}, "left", 512),
    ],
    ids=["left padding", "positions that start at 2", "no mask", "no limit"],
)
def test_a_text_gets_the_code_that_the_library_gives_it_alone(data, tmp_path, kind, sizes, side, most):
    from transformers import BertTokenizer

    words = ["[CLS]", "[PAD]", "[UNK]", "[SEP]", "[MASK]", "card", "my", "loan"]
    network = saved(tmp_path, kind, vocab_size=len(words), **sizes)
    tokenizer = BertTokenizer(vocab={word: index for index, word in enumerate(words)}, padding_side=side)
    tokenizer.save_pretrained(tmp_path)
    texts = ["card", "my loan " * 300, "", "my card loan", "loan"]
    inputs = [tokenizer(text, truncation=True, max_length=most, return_tensors="pt") for text in texts]
    expected = torch.cat([network(**one).last_hidden_state.mean(dim=1) for one in inputs]).detach()

    notes = Notes()
    np.testing.assert_allclose(on(data, tmp_path).embed({"text": texts}, notes=notes), expected, atol=1e-5)
    assert f"cut to the {most} tokens" in notes[0]


def test_an_empty_text_that_has_no_tokens_is_zeros_alone_and_in_a_batch(data, tmp_path):
    from transformers import GPT2Tokenizer

    saved(tmp_path, "gpt2", vocab_size=3, **SIZES)
    GPT2Tokenizer(vocab={"<|endoftext|>": 0, "a": 1, "c": 2}, merges=[], pad_token="<|endoftext|>").save_pretrained(
        tmp_path
    )
    model = on(data, tmp_path)
    assert model.embed({"text": ["", "a"]}).any(axis=1).tolist() == [False, True]
    assert not model.embed({"text": [""]}).any(axis=None)


def test_a_masked_autoencoder_sees_the_whole_photo(tmp_path):
    from transformers import AutoImageProcessor, AutoModel

    saved(folder := tmp_path / "encoder", "vit_mae", image_size=16, patch_size=4, **SIZES)
    model = on(prepared(tmp_path, train=PHOTOS), with_processor(folder))
    inputs = AutoImageProcessor.from_pretrained(folder, backend="pil")(list(PHOTOS), return_tensors="pt")
    expected = AutoModel.from_pretrained(folder, mask_ratio=0.0)(**inputs).last_hidden_state[:, 0].detach()
    for _ in range(2):
        np.testing.assert_allclose(model.embed(PHOTOS), expected, atol=1e-5)


def test_dinov3_needs_no_torchvision(tmp_path):
    network = saved(folder := tmp_path / "encoder", "dinov3_vit", image_size=16, patch_size=8, **SIZES)
    with_processor(folder, "DINOv3ViTImageProcessorFast", image_mean=[0.4, 0.5, 0.6], image_std=[0.2] * 3)
    channels = np.moveaxis(PHOTOS, 3, 1).astype(np.float32) / 255
    resized = [[Image.fromarray(plane).resize((16, 16), Image.BILINEAR) for plane in photo] for photo in channels]
    pixels = (np.array(resized) - np.reshape([0.4, 0.5, 0.6], (3, 1, 1))) / 0.2
    expected = network(torch.tensor(pixels).float()).pooler_output.detach()
    np.testing.assert_allclose(on(prepared(tmp_path, train=PHOTOS), folder).embed(PHOTOS), expected, atol=1e-4)


def test_a_model_that_fails_or_varies_is_refused_by_name(tmp_path, monkeypatch):
    photos = prepared(tmp_path, train=PHOTOS)
    saved(videos := tmp_path / "videos", "videomae", image_size=16, patch_size=8, **SIZES)
    with pytest.raises(InputError, match="videos can't encode photos"):
        on(photos, with_processor(videos))

    saved(noisy := tmp_path / "noisy", "vit", image_size=16, patch_size=8, **SIZES)
    monkeypatch.setattr(torch.nn.Dropout, "forward", lambda _, values: values + torch.rand_like(values))
    with pytest.raises(InputError, match="noisy gives other codes each time"):
        on(photos, with_processor(noisy))


def test_the_settings_hold_the_digest_of_the_weights(data, tmp_path):
    before = on(data, text_encoder(tmp_path)).stack.top.settings
    assert on(data, text_encoder(tmp_path, seed=1)).stack.top.settings.digest != before.digest
    with pytest.raises(InputError, match="They have changed"):
        on(data, tmp_path, digest=before.digest)


def test_the_wrong_kind_of_model_or_data_is_refused(data, tmp_path):
    with pytest.raises(InputError, match="encodes photos, but the data is text"):
        on(data, photo_encoder(tmp_path / "encoder"))
    with pytest.raises(InputError, match="the data is neither"):
        on(prepared(tmp_path, train=people()), tmp_path / "encoder")


def test_pickled_weights_and_a_repositorys_code_are_never_loaded(data, tmp_path):
    text_encoder(tmp_path)
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(InputError, match="code from its repository, which is never run"):
        on(data, tmp_path)
    assert not (tmp_path / "ran").exists()

    (tmp_path / "config.json").write_text(json.dumps({"model_type": "own", "attn_implementation": "some/kernel"}))
    with pytest.raises(InputError, match="needs code that is never fetched"):
        on(data, tmp_path)

    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match=r"no model\.safetensors"):
        on(data, tmp_path)


def test_a_missing_extra_gives_the_line_that_installs_it(data, hub, monkeypatch):
    monkeypatch.setattr(files, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r'pip install "greedy-pretrain\[hub\]"'):
        on(data, "some/model")


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """An empty download cache, and a hub on this machine that answers every request with one refusal."""
    from http.server import BaseHTTPRequestHandler, HTTPServer
    from threading import Thread

    from huggingface_hub import HfApi, constants, hf_hub_url

    class Refuser(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(server.status)
            self.send_header("X-Error-Code", server.code)
            self.send_header("Content-Length", "0")
            self.end_headers()

        do_HEAD = do_GET

    server = HTTPServer(("127.0.0.1", 0), Refuser)
    Thread(target=server.serve_forever, args=[0.01]).start()
    monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", constants.ENDPOINT + "/{repo_id}/{revision}/{filename}"
    )
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert HfApi().endpoint == constants.ENDPOINT
    assert hf_hub_url("some/model", "config.json").startswith(constants.ENDPOINT)
    yield server
    server.shutdown()
    server.server_close()


@pytest.mark.parametrize(
    ("status", "code", "message"),
    [
        (404, "RepoNotFound", "neither a folder nor a model"),
        (403, "GatedRepo", "is gated"),
        (404, "RevisionNotFound", "has no revision"),
    ],
)
def test_the_hubs_refusals_are_explained(data, hub, status, code, message):
    hub.status, hub.code = status, code
    with pytest.raises(InputError, match=message):
        on(data, "some/model")


def test_with_no_network_only_the_download_cache_serves_and_its_commit_is_pinned(data, hub, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.raises(InputError, match="not in the download cache, and the hub can't be reached"):
        on(data, "some/model")

    commit = "a" * 40
    cached = Path(tmp_path, "models--some--model")
    text_encoder(cached / "snapshots" / commit)
    (cached / "refs").mkdir()
    (cached / "refs/main").write_text(commit)
    assert on(data, "some/model").stack.top.settings.revision == commit
