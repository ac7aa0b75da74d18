import io
import json
import pickle
import zipfile

import pytest

import tinygrad_edu as torch
from tests.checkpoint.test_round_trip import saved
from tinygrad_edu import nn
from tinygrad_edu.checkpoint import CheckpointError


def with_header(header, body=b""):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + body


def with_tree(tree, version="1"):
    metadata = {"tinygrad_edu.version": version, "tinygrad_edu.tree": json.dumps(tree)}
    return with_header(
        {"__metadata__": metadata, "w": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]}}, b"\7"
    )


def zipped():
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({}))
    return file.getvalue()


BAD = {
    "empty": b"",
    "not a checkpoint": b"epoch,loss\n1,0.5\n",
    "zip archive.*safetensors.torch.save_file": zipped(),
    "a pickle.*safetensors.torch.save_file": pickle.dumps(0x1950A86A20F9469CFC6C, 2),
    "version 2.*Upgrade": with_tree({"new": 1}, "2"),
    "'w' is bfloat16.*float": with_header(
        {"w": {"dtype": "BF16", "shape": [1], "data_offsets": [0, 2]}}, b"ab"
    ),
    "header is damaged": with_header({"w": 3}),
    "it is damaged": with_header({"w": {"dtype": "F32", "shape": [9], "data_offsets": [0, 2]}}, b"ab"),
    "damaged.*gone": with_tree({"tensor": {"name": "gone", "device": "cpu", "requires_grad": False}}),
    "damaged.*dict": with_tree({"dict": [1]}),
}


@pytest.mark.parametrize("message", BAD)
def test_the_error_names_the_file_and_the_cause(tmp_path, message):
    (tmp_path / "model.pt").write_bytes(BAD[message])
    with pytest.raises(CheckpointError, match=f"(?s)model.pt: .*{message}"):
        torch.load(tmp_path / "model.pt")


def test_a_file_cut_anywhere_is_called_truncated():
    whole = saved({"w": torch.ones(3)})
    for length in range(1, len(whole)):
        with pytest.raises(CheckpointError, match="truncated"):
            torch.load(io.BytesIO(whole[:length]))


def test_a_pickle_is_never_run_and_barely_read(tmp_path):
    class Toucher:
        def __reduce__(self):
            return (tmp_path / "touched").touch, ()

    file = io.BytesIO(pickle.dumps(Toucher()))
    with pytest.raises(CheckpointError, match="pickle"):
        torch.load(file, weights_only=False)
    assert file.tell() < 16 and not (tmp_path / "touched").exists()


def test_a_file_from_the_gpu_loads_there_or_names_map_location():
    data = with_tree({"tensor": {"name": "w", "device": "cuda:0", "requires_grad": False}})
    assert torch.load(io.BytesIO(data), "cpu").tolist() == [7]
    if torch.cuda.is_available():
        assert torch.load(io.BytesIO(data)).is_cuda
    else:
        with pytest.raises(CheckpointError, match="map_location='cpu'"):
            torch.load(io.BytesIO(data))


def test_what_cannot_be_saved_is_named_and_the_old_file_stays(tmp_path):
    path, loop = tmp_path / "model.pt", []
    loop.append(loop)
    torch.save("old", path)
    for obj, message in [
        (nn.Linear(1, 1), r"a Linear.*state_dict\(\)"),
        ({"run": [0, {1, 2}]}, r"obj\['run'\]\[1\], a set"),
        (loop, "contains itself"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            torch.save(obj, path)
    assert (torch.load(path), list(tmp_path.iterdir())) == ("old", [path])


def test_wrong_arguments(tmp_path):
    with pytest.raises(TypeError, match=r"save\(obj, f\)"):
        torch.save("model.pt", {})
    with pytest.raises(TypeError, match="'rb'"):
        torch.load(io.StringIO("text"))
    with pytest.raises(FileNotFoundError, match=r"model\.pt"):
        torch.save(1, tmp_path / "missing" / "model.pt")
    with pytest.raises(IsADirectoryError):
        torch.save(1, tmp_path)
