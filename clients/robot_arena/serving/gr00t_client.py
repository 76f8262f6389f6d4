"""A client of NVIDIA's GR00T server: one msgpack frame each way, over ZeroMQ."""

import io
import json
import os
import threading
from typing import Any

import msgpack
import numpy as np
import zmq

from robot_arena.foreign.errors import DriverError, explained
from robot_arena.wire.codec import MAX_FRAME_BYTES

# Servers that mark a modality's configuration so encode arrays as .npy files. Later ones encode
# them as msgpack-numpy does.
_EARLIER_MARK = "__ModalityConfig_class__"


class Gr00tClient:
    """Any thread may call it. Ask for `get_modality_config` first, which tells the encoding."""

    def __init__(self, address: str) -> None:
        self._address, self._lock, self._sends_npy = address, threading.Lock(), False
        context: zmq.Context[zmq.Socket[bytes]] = zmq.Context.instance()
        self._socket = context.socket(zmq.REQ)
        self._socket.linger, self._socket.maxmsgsize = 0, MAX_FRAME_BYTES
        # A request may follow one that timed out, whose late answer is then dropped.
        self._socket.req_relaxed = self._socket.req_correlate = 1
        with explained(f"{address} is not an address"):
            self._socket.connect(address)

    def call(self, endpoint: str, seconds: float, **data: Any) -> Any:
        request: dict[str, Any] = {"endpoint": endpoint, "data": data}
        if token := os.environ.get("GR00T_API_TOKEN"):
            request["api_token"] = token
        with self._lock:
            self._socket.send(msgpack.packb(request, default=self._encode))
            if not self._socket.poll(int(seconds * 1000)):
                raise DriverError(f"no GR00T server answered at {self._address} in {seconds:g} s")
            frame = self._socket.recv()
        with explained("the GR00T server's reply cannot be read"):
            reply = msgpack.unpackb(frame, object_hook=self._decode)
        if isinstance(reply, dict) and "error" in reply:
            raise DriverError(f"the GR00T server answered: {reply['error']}")
        return reply

    def close(self) -> None:
        self._socket.close()

    def _encode(self, array: np.ndarray[Any, Any]) -> dict[Any, Any]:
        if self._sends_npy:
            np.save(file := io.BytesIO(), array, allow_pickle=False)
            return {"__ndarray_class__": True, "as_npy": file.getvalue()}
        layout = {b"type": array.dtype.str, b"kind": b"", b"shape": array.shape}
        return {b"nd": True, **layout, b"data": array.tobytes()}

    def _decode(self, found: dict[Any, Any]) -> Any:
        if "as_json" in found:
            self._sends_npy = _EARLIER_MARK in found
            config = found["as_json"]
            return json.loads(config) if isinstance(config, str) else config
        if "as_npy" in found:
            return np.lib.format.read_array(io.BytesIO(found["as_npy"]), allow_pickle=False)
        if b"nd" in found:
            if found.get(b"kind"):
                raise ValueError("it holds an array of objects, which is a pickle, or of records")
            return np.frombuffer(found[b"data"], found[b"type"]).reshape(found.get(b"shape", ()))
        return found
