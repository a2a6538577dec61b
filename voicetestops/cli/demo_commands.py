"""The commands that serve the demo agent, test it, and download its models."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click

from voicetestops.agents.registry import ADDRESS_OPTIONS
from voicetestops.cli.options import REPORT_FLAGS, Choice, add_setting_options
from voicetestops.config.loading import load_settings
from voicetestops.demo import (
    BOOKING_FAULTS,
    BRIEF_CALLER_SPEED,
    FAULTS,
    TRANSPORT_NAMES,
    DemoAddresses,
    DemoOptions,
)
from voicetestops.settings.model import Settings
from voicetestops.utils.files import get_bundled_path

#: The user's credentials, proxy and suites are for their own agent, and must not reach the demo agent.
_SETTINGS_USED_BY_DEMO = {
    *REPORT_FLAGS,
    "media_dir",
    "verbose",
    "baresip_module_path",
    "rtp_ports",
    "whisper_model",
    "voice_dir",
    "cache_dir",
}
_over_option = click.option(
    "--over",
    type=Choice([*TRANSPORT_NAMES, "http"]),
    default="sip",
    show_default=True,
    help="The call transport, or http for text.",
)
_fault_option = click.option(
    "--fault",
    type=Choice(FAULTS),
    metavar="NAME",
    help=f"Inject one fault into the agent: {', '.join(FAULTS)}.",
)


@click.command("demo")
@_over_option
@_fault_option
@click.option("--scenario", "scenario_id", metavar="ID", help="Run only this scenario of the demo.")
@add_setting_options(*REPORT_FLAGS, "media_dir", "verbose")
def run_demo(over: str, fault: str | None, scenario_id: str | None, **flags: Any) -> int:
    """Start a demo receptionist on loopback, and book a table as a simulated caller."""
    from voicetestops.cli.execution import execute_run
    from voicetestops.cli.rerun import create_demo_formatter
    from voicetestops.demo.server_process import serve_in_subprocess
    from voicetestops.reports.console import Console

    inherited = load_settings(flags).model_dump(include=_SETTINGS_USED_BY_DEMO, exclude_unset=True)
    is_booking_demo = fault is None or fault in BOOKING_FAULTS
    suite_names = ["booking" if is_booking_demo else "faults"]
    if over == "http" and fault is None:
        suite_names.append("text")
    suites = [
        get_bundled_path(Path(f"examples/voice-testops/demo-{name}-suite.yaml")) for name in suite_names
    ]
    options = DemoOptions(over, fault, port=0, seed=0, is_brief_booking=is_booking_demo)
    format_rerun_command = create_demo_formatter(["--over", over, *(["--fault", fault] if fault else [])])
    if scenario_id:
        inherited["scenario"] = [scenario_id]

    console = Console()
    fault_note = f", with the fault {fault}" if fault else ""
    console.print_line(f"Starting the demo receptionist on loopback{fault_note}.")
    with TemporaryDirectory(prefix="voice-testops-") as directory:
        server_settings = Settings(**inherited, teaport_socket=Path(directory, "gateway.sock"))
        with serve_in_subprocess(options, server_settings) as addresses:
            values = {**inherited, "suite": suites, ADDRESS_OPTIONS[over]: addresses.agent}
            if not is_booking_demo:
                values["tag"] = [fault]
            elif over != "http":
                # The demo agent's writes are synchronous, so the state needs no polling.
                values |= {"state_url": addresses.state_url, "state_wait_ms": 0, "state_settle_ms": 0}
                values["tts_speed"] = BRIEF_CALLER_SPEED
            _, exit_code = execute_run(
                Settings.model_validate(values), console, format_rerun_command=format_rerun_command
            )
    return exit_code


@click.command("demo-agent")
@_over_option
@_fault_option
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    help="By default 5080 for SIP, 4318 for HTTP and 4319 for Twilio. 0 selects a free port.",
)
@click.option(
    "--state-port",
    type=click.IntRange(0, 65535),
    help="The port of the state URL on a call transport. By default 4320, if that is free.",
)
@click.option("--seed", type=int, help="Makes the order and wording of the booking questions reproducible.")
@click.option("--language", help="The agent's language on a call: en, the default, or zh.")
@add_setting_options("teaport_socket")
def serve_demo_agent(
    over: str, fault: str | None, port: int | None, state_port: int | None, seed: int | None, **flags: Any
) -> None:
    """Serve the demo receptionist on loopback, until Ctrl-C."""
    from voicetestops.demo.server_process import serve_demo_agent

    def print_addresses(addresses: DemoAddresses) -> None:
        click.echo(f"The demo agent is at {addresses.agent}\nIts --state-url is {addresses.state_url}")

    serve_demo_agent(DemoOptions(over, fault, port, state_port, seed), load_settings(flags), print_addresses)


@click.command("fetch-models")
@click.option(
    "--language", help="Download only the models for this language. English and Mandarin by default."
)
def fetch_models(**flags: Any) -> None:
    """Download the speech models now, instead of on the first call."""
    from voicetestops.demo import prefetch

    prefetch.fetch_models(load_settings(flags), click.echo)


COMMANDS = [run_demo, serve_demo_agent, fetch_models]
