import contextlib

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from robot_arena.wire.codec import MAX_FRAME_BYTES, UnreadableFrame, WireError, pack, unpack

DTYPES = arrays.boolean_dtypes() | arrays.integer_dtypes() | arrays.floating_dtypes()
VALUES = st.recursive(
    st.none() | st.integers(-(2**63), 2**64 - 1) | st.floats() | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3),
    max_leaves=5,
)


def array_frame(data=b"", dtype="<f4", shape=(0,)):
    return msgpack.packb({b"__ndarray__": True, b"data": data, b"dtype": dtype, b"shape": shape})


def test_arrays_and_scalars_are_encoded_as_the_protocol_says():
    assert pack(np.array([[1, 2]], np.uint8)) == array_frame(b"\1\2", "|u1", (1, 2))
    scalar = {b"__npgeneric__": True, b"data": 0.5, b"dtype": "<f4"}
    assert pack(np.float32(0.5)) == msgpack.packb(scalar)
    assert unpack(msgpack.packb(scalar)).dtype == np.float32


@given(arrays.arrays(DTYPES | st.just("u1"), arrays.array_shapes(min_dims=0, min_side=0)))
def test_an_array_survives_the_trip(array):
    np.testing.assert_array_equal(unpack(pack({"x": array}))["x"], array, strict=True)


def test_an_image_that_is_a_view_survives_the_trip():
    image = np.arange(48, dtype=np.uint8).reshape(3, 4, 4)
    for view in (image[..., :3], image[..., ::-1], image.T, image[0, 0, ::2], image.ravel()[::-1]):
        np.testing.assert_array_equal(unpack(pack(view)), view, strict=True)


@pytest.mark.parametrize("dtype", ["|O", "|V8", "<c8", "<M8[s]", "f4,f4"])
def test_object_void_and_complex_dtypes_are_refused_both_ways(dtype):
    with pytest.raises(UnreadableFrame):
        unpack(array_frame(bytes(8), dtype, (1,)))
    with pytest.raises(WireError):
        pack(np.zeros(1, dtype))


@pytest.mark.parametrize(
    "make",
    [
        lambda: "text",
        lambda: b"",
        lambda: pack({}) + b"\0",
        lambda: b"\x91" * 100_000,
        lambda: array_frame(bytes(4), shape=(10**12,)),
        lambda: array_frame(bytes(4), dtype=["f4"]),
        lambda: msgpack.packb({b"__ndarray__": True}),
        lambda: msgpack.packb({b"__npgeneric__": True, b"data": 10**12, b"dtype": "|S1"}),
        lambda: msgpack.packb([[[]] * 1000] * 1000),
        lambda: pack(bytes(MAX_FRAME_BYTES)),
    ],
)
def test_a_frame_that_is_broken_or_past_a_limit_is_refused(make):
    with pytest.raises(UnreadableFrame):
        unpack(make())


@given(VALUES, st.sampled_from(["<f4", "|u1", "<U1", "|b1", "nope"]) | VALUES, VALUES, st.binary())
def test_no_frame_raises_anything_else(data, dtype, shape, noise):
    scalar = msgpack.packb({b"__npgeneric__": True, b"data": data, b"dtype": dtype})
    for frame in (array_frame(data, dtype, shape), array_frame(noise, dtype, shape), scalar, noise):
        with contextlib.suppress(UnreadableFrame):
            unpack(frame)
