"""compare.py, with benchdnn on one side and a peer of known times on the other."""

import csv
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BENCHDNN = sys.argv[1]
SIZES = "ic2oc2_iw4ow4kw1sw1dw0pw0"


class CompareTest(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.write("a", f'{SIZES}_n"a:0*2"\r\n\r\n{SIZES}_n"=a:1*3" # a comment\r\n')
        self.write("b", f'\ufeff# heavy\n{SIZES}_n"b:0*1"')
        # Stands in for the peer, and for benchdnn where there is no GPU.
        times = "perf,a:0*2,x,1\\nperf,=a:1*3,x,10\\nperf,b:0*1,x,7\\n"
        self.write("fixed", f"#!/bin/sh\necho \"$@\" >>calls\nprintf '{times}'\n")
        self.write("nvidia-smi", "#!/bin/sh\necho Card\n")

    def write(self, name: str, content: str) -> None:
        (self.folder / name).write_bytes(content.encode())
        (self.folder / name).chmod(0o700)

    def compare(self, *words: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [sys.executable, "-B", ROOT / "benchdnn/compare/compare.py", *words],
            cwd=self.folder,
            env={**os.environ, "PATH": f"{self.folder}:{os.environ['PATH']}"},
            capture_output=True,
            text=True,
        )

    def test_layers_are_weighted_and_written_to_csv(self) -> None:
        words = "cpu-bwd-data --rounds=1 --onednn-peer=./fixed --csv=out --shapes a b"
        done = self.compare(BENCHDNN, "--extra=--fix-times-per-prb=1", *words.split())
        self.assertIn("peer    32.000 ms", done.stdout, done.stderr)
        rows = list(csv.DictReader((self.folder / "out").read_text().splitlines()))
        self.assertEqual(
            [(row["layer"], row["mb"], row["peer_ms"]) for row in rows],
            [("a:0", "8", "1.0"), ("'=a:1", "8", "10.0"), ("b:0", "1", "7.0")],
        )

    def test_a_gpu_suite_takes_one_process_and_the_cached_times(self) -> None:
        flags = "--dir=BWD_D --dt=bf16 --stag=axb --dtag=axb"
        self.write(
            "cache",
            f'{{"Card --mb=64 {flags}": {{"a:0": [2, "y"], "=a:1": [20, "y"]}},'
            f' "Card --mb=8 {flags}": {{"b:0": [56, "y"]}}}}',
        )
        done = self.compare("./fixed", "gpu-bwd-data", "--peer-cache=cache", "--shapes", "a", "b")
        self.assertIn("gpu-bwd-data: 4.00x geomean", done.stdout, done.stderr)
        self.assertEqual(len((self.folder / "calls").read_text().splitlines()), 1)

    def test_a_layer_that_the_peers_cannot_read_is_named(self) -> None:
        self.write("short", '\nic2oc2iw4kw1n"c*1"')
        done = self.compare("./fixed", "cpu-f32", "--shapes", "short")
        self.assertIn("short:2: spell out dw, ow, pw, sw", done.stderr)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
