"""Loading models while the hub, a server on loopback, is out of order."""

import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub.constants import HF_HUB_CACHE

EMBED = "from flymem import load_embedder; load_embedder()(['tea'])"
EMBED_WITH_TORCH = """
from flymem.embedders.sentence_transformer import SentenceTransformerEmbedder
SentenceTransformerEmbedder("all-MiniLM-L6-v2")(["tea"])
"""
USE_EVERY_KIND = f"""
{EMBED}
{EMBED_WITH_TORCH}
from flymem.embedders import load_reranker
load_reranker("cross-encoder/ms-marco-MiniLM-L6-v2")("tea", ["tea"])
from flymem.llm import load_model
load_model("hf:google/flan-t5-small")
"""


@pytest.fixture
def hub():
    """Answers every request with 503, or with `status = None` hangs up."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            if server.status:
                self.send_error(server.status)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.status = [], 503
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def run(program, hub, cache=HF_HUB_CACHE):
    environment = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_CACHE": str(cache)}
    # The hub's client also reports which program is calling, once a day and without retries.
    environment |= {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_OFFLINE": "0"}
    command = [sys.executable, "-c", program]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=120)


@pytest.fixture(scope="module")
def downloaded():
    subprocess.run([sys.executable, "-c", USE_EVERY_KIND], check=True, capture_output=True)


def test_cached_models_load_without_asking_the_hub(downloaded, hub):
    done = run(USE_EVERY_KIND, hub)
    assert (done.returncode, hub.requests) == (0, []), done.stderr


@pytest.mark.parametrize("status", [503, None])
def test_a_first_run_offline_asks_once_and_names_ways_out(hub, tmp_path, status):
    hub.status = status
    message = run(EMBED, hub, tmp_path).stderr.splitlines()[-1]
    assert len(hub.requests) == 1
    for words in ("ModelError", "HF_ENDPOINT", f"models--Xenova--all-MiniLM-L6-v2 into {tmp_path}"):
        assert words in message


def test_a_model_that_is_cached_in_part_is_not_taken_for_whole(downloaded, hub, tmp_path):
    folder = "models--sentence-transformers--all-MiniLM-L6-v2"
    shutil.copytree(Path(HF_HUB_CACHE, folder), tmp_path / folder)
    for pooling in tmp_path.glob("*/snapshots/*/1_Pooling"):
        shutil.rmtree(pooling)
    assert "cannot be reached (HTTP 503)" in run(EMBED_WITH_TORCH, hub, tmp_path).stderr
