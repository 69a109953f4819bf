"""Makes the samples of a release. Run it once, in a checkout of that release:

    python -m tests.released.capture COMMIT postgresql://…

The database must have no schema `sample_schema`, and `pg_dump` must be on the PATH.
"""

import io
import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.released import HERE, SCHEMA, listings, names
from tests.released.contents import PICKLED


def run_writer(location, folder):
    """In an empty folder and home, so that no settings or skills of the user's get in."""
    env = {"PATH": os.environ["PATH"], "HOME": folder, "PYTHONPATH": str(HERE.parents[1])}
    command = [sys.executable, "-m", "tests.released.writer", location]
    if subprocess.run(command, cwd=folder, env=env).returncode != -signal.SIGKILL:
        sys.exit(f"the writer failed on {location}")


def capture_files(name, log, target):
    with tempfile.TemporaryDirectory() as folder:
        run_writer(name, folder)
        [journal] = Path(folder).glob(name + log)
        for file in (Path(folder, name), journal):
            shutil.copyfile(file, target / file.name)


def dump_of_postgres(url):
    with tempfile.TemporaryDirectory() as folder:
        run_writer(in_schema(url, SCHEMA), folder)
    command = ["pg_dump", "--inserts", "--no-owner", f"--schema={SCHEMA}", url]
    lines = subprocess.check_output(command, text=True).split("\n")
    # Comments name the machine's versions, and only psql reads backslash commands.
    return [line for line in lines if line and not line.startswith(("--", "\\"))]


def in_schema(url, schema):
    return f"{url}{'&' if '?' in url else '?'}schema={schema}"


def class_paths(pickles):
    """The adapters store a class under the same module and name as pickle does."""
    paths = set()

    class Watcher(pickle.Unpickler):
        def find_class(self, module, name):
            paths.add(f"{module}:{name}")
            return super().find_class(module, name)

    for data in pickles:
        Watcher(io.BytesIO(data)).load()
    return sorted(path for path in paths if path.startswith("perdure"))


def capture(commit, url):
    (target := HERE / commit).mkdir()

    def save(name, lines):
        (target / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")

    capture_files("state.json", ".*.wal", target)
    capture_files("state.db", "-wal", target)
    save("postgres.sql", dump_of_postgres(url))
    # Each by itself, so that one which no longer loads does not hide the others.
    pickles = {name: pickle.dumps(value) for name, value in PICKLED.items()}
    (target / "pickles.pickle").write_bytes(pickle.dumps(pickles))
    save("classes.txt", class_paths(pickles.values()))
    save("names.txt", sorted(names.known_to_a_node(in_schema(url, SCHEMA))))
    save("constructors.txt", sorted(listings.constructors()))
    save("surface.txt", listings.read(listings.SURFACE))


if __name__ == "__main__":
    capture(*sys.argv[1:])
