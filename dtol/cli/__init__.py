"""The `dtol` command."""


def main() -> None:
    from dtol.cli.app import app
    from dtol.cli.conventions import run_command

    run_command(app, "dtol")
