import subprocess
import sys


def test_an_import_on_windows_says_what_is_supported():
    program = "import sys; sys.platform = 'win32'; import perdure"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "ImportError: perdure runs on Linux and macOS. On Windows, run it in WSL" in done.stderr
