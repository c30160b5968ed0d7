"""Just enough of a chat server around OpenVINO GenAI to time it. It runs in that environment."""

import base64
import io
import json
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import openvino
import openvino_genai
from PIL import Image

folder, threads, port = sys.argv[1:]
scheduler = openvino_genai.SchedulerConfig()
scheduler.enable_prefix_caching = False
scheduler.max_num_batched_tokens = 4096  # so that a prompt is one pass, as it is by default
pipeline = openvino_genai.VLMPipeline(
    folder, "CPU", INFERENCE_NUM_THREADS=int(threads), scheduler_config=scheduler
)


def _tensor(uri: str) -> openvino.Tensor:
    picture = Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2])))
    return openvino.Tensor(np.array(picture.convert("RGB"))[None])


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self._send({})

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        *pictures, text = body["messages"][0]["content"]
        metrics = pipeline.generate(
            text["text"],
            images=[_tensor(part["image_url"]["url"]) for part in pictures],
            max_new_tokens=body["max_tokens"],
            ignore_eos=True,
            do_sample=False,
        ).perf_metrics
        tokens = metrics.get_num_input_tokens(), metrics.get_num_generated_tokens()
        self._send(
            {"usage": dict(zip(("prompt_tokens", "completion_tokens"), tokens, strict=True))}
        )

    def _send(self, reply: object) -> None:
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())


HTTPServer(("127.0.0.1", int(port)), Handler).serve_forever()
