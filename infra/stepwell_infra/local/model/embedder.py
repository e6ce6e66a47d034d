"""Serves one embedding model with fastembed, through OpenAI's API, to this machine only."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from stepwell.errors import ModelError
from stepwell_infra.local.model.weights import Layout

_WEIGHTS = "onnx/model.onnx"
_POOLING = "1_Pooling/config.json"
_REQUIRED = ["config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json"]
_BATCH = 8  # Batches are small, since each text is padded to the longest in its batch.

ONNX = Layout("an ONNX embedding model", [*_REQUIRED, _WEIGHTS], [_POOLING, f"{_WEIGHTS}_data"], [])


class Embedder(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, folder: Path) -> None:
        try:
            self._model = _load(folder)
        except Exception as error:  # onnxruntime's errors have no common class.
            reason = str(error).partition("\n")[0].rstrip(".")
            raise ModelError(f"It failed to load: {reason}. Check its files.") from error
        self._lock = threading.Lock()
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def embed(self, texts: list[str]) -> list[list[float]]:
        vectors = []
        for start in range(0, len(texts), _BATCH):
            with self._lock:
                vectors += [it.tolist() for it in self._model.embed(texts[start : start + _BATCH])]
        return vectors


class _Request(BaseModel):
    input: list[str]


class _Handler(BaseHTTPRequestHandler):
    server: Embedder
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_POST(self) -> None:
        try:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            vectors = self.server.embed(_Request.model_validate_json(body).input)
        except Exception as error:
            self._send(400, {"error": {"message": str(error)}})
        else:
            data = [{"index": index, "embedding": it} for index, it in enumerate(vectors)]
            self._send(200, {"data": data})

    def _send(self, status: int, reply: dict[str, Any]) -> None:
        body = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def _load(folder: Path) -> Any:
    import onnxruntime
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    onnxruntime.disable_telemetry_events()
    pooling = json.loads((folder / _POOLING).read_bytes()) if (folder / _POOLING).exists() else {}
    TextEmbedding.add_custom_model(
        "local",
        pooling=PoolingType.CLS if pooling.get("pooling_mode_cls_token") else PoolingType.MEAN,
        normalization=True,
        sources=ModelSource(hf="local"),
        dim=json.loads((folder / "config.json").read_bytes()).get("hidden_size", 0),
        model_file=_WEIGHTS,
    )
    # Embedding is background work, so it takes one thread and leaves the other cores to runs.
    return TextEmbedding("local", specific_model_path=str(folder), threads=1)
