import subprocess

from tests.support.waiting import program

NEW_KEY = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2"


def issue(folder):
    """Writes ca.pem, and cert.pem and key.pem for localhost. The CA has no key-usage extension, as many have not."""
    folder.mkdir(parents=True, exist_ok=True)
    leaf = "-addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE -CA ca.pem -CAkey ca.key"
    for arguments in (
        "-keyout ca.key -out ca.pem -subj /CN=tests",
        f"-keyout key.pem -out cert.pem -subj /CN=localhost {leaf}",
    ):
        command = [program("openssl"), *NEW_KEY.split(), *arguments.split()]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / "ca.pem"
