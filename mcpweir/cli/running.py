"""`demo`, `init` and `serve`."""

from typing import Annotated

import typer

from mcpweir.cli.options import DEFAULT_CONFIG, ConfigPath
from mcpweir_core.errors import OperatorError


def demo(
    keep: Annotated[
        bool, typer.Option("--keep", help="Stay up afterwards, for a client of your own.")
    ] = False,
) -> None:
    """Show sign-in, an approval and a revocation, all on loopback."""
    from mcpweir.demo.story import run

    run(keep=keep)


def init(config: ConfigPath = DEFAULT_CONFIG) -> None:
    """Write a commented mcpweir.yaml and policy.yaml. Overwrites nothing."""
    from importlib.resources import files

    for template, path in (("mcpweir.yaml", config), ("policy.yaml", config.parent / "policy.yaml")):
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if path.exists():
                typer.echo(f"Kept {path}, which already exists.")
                continue
            with path.open("xb") as stream:
                stream.write(files("mcpweir").joinpath("starter", template).read_bytes())
        except OSError as error:
            raise OperatorError(f"{path}: cannot be written: {error.strerror}.") from None
        typer.echo(f"Wrote {path}.")
    typer.echo(
        f"Name your servers in {config}. Then run `mcpweir pin`, `mcpweir user add NAME --group staff` "
        "and `mcpweir serve`."
    )


def serve(
    config: ConfigPath = DEFAULT_CONFIG,
    workers: Annotated[int, typer.Option(min=1, max=256, help="The number of worker processes.")] = 1,
) -> None:
    """Run the authorization server and the gateway."""
    from mcpweir import serving
    from mcpweir.config import Config

    serving.serve(Config.load(config), workers)
