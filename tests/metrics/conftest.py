import json

import pytest

from relation_det.cli.main import main


@pytest.fixture
def command(tmp_path, capsys):
    """Runs `relation-det evaluate` on two objects (or their bytes): status, output, errors."""

    def run(truth, predictions, *options, protocol="vrd"):
        arguments = [
            "evaluate",
            *map(str, options),
            *(["--protocol", protocol] if protocol else []),
        ]
        for name, content in ("ground-truth", truth), ("predictions", predictions):
            path = tmp_path / f"{name}.json"
            path.write_bytes(
                content if isinstance(content, bytes) else json.dumps(content).encode()
            )
            arguments += [f"--{name}", str(path)]
        return main(arguments), *capsys.readouterr()

    return run
