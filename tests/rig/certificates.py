from .tools import program, run

_NEW_KEY = ("req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "30")


def make_ca(folder, name="ca"):
    files = ("-keyout", f"{name}.key", "-out", f"{name}.crt")
    usage = ("-addext", "keyUsage=keyCertSign")
    run(program("openssl", "openssl"), *_NEW_KEY, "-subj", f"/CN={name}", *files, *usage, cwd=folder)
    return folder / f"{name}.crt"


def make_certificate(folder, name, subject, ca="ca", hosts="DNS:localhost,IP:127.0.0.1"):
    """For a server or a client. Returns the certificate's path and the key's."""
    run(
        *(program("openssl", "openssl"), *_NEW_KEY, "-subj", subject, "-CA", f"{ca}.crt", "-CAkey", f"{ca}.key"),
        *("-keyout", f"{name}.key", "-out", f"{name}.crt", "-addext", "basicConstraints=CA:FALSE"),
        *("-addext", "extendedKeyUsage=serverAuth,clientAuth", "-addext", f"subjectAltName={hosts}"),
        cwd=folder,
    )
    return folder / f"{name}.crt", folder / f"{name}.key"
