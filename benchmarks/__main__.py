"""The command `python -m benchmarks NAME [ARGUMENTS]`. Each benchmark has its own `--help`."""

import pkgutil
import sys

import typer

# Only the selected module is imported, since some peers take seconds to import, or are optional.
BENCHMARKS = {
    "accuracy": "accuracy:measure_presets",
    "agreement": "accuracy:measure_engine_agreement",
    "bulk": "bulk:measure_bulk_scoring",
    "dataset": "bulk:measure_dataset",
    "distillation": "distillation:measure_distillation",
    "exchange": "exchange:measure_gradient_exchange",
    "export": "export:measure_export_agreement",
    "few-labels": "few_labels:measure_few_labels",
    "frontier": "frontier:plot_frontier",
    "gpu": "gpu:measure_gpu",
    "interfaces": "interfaces:measure_interfaces",
    "layouts": "inputs:measure_layouts",
    "many-files": "inputs:measure_many_files",
    "networks": "one_core:measure_other_networks",
    "one-core": "one_core:measure_one_core",
    "ray-start": "bulk:measure_ray_start",
    "rerun": "inputs:measure_rerun",
    "separate-hosts": "faults.separate_hosts:run_checks",
    "serving": "serving:measure_serving",
    "small-jobs": "interfaces:measure_small_jobs",
    "soak": "faults.soak:run_soak",
    "summaries": "bulk:measure_summaries",
    "sweeps": "training:measure_sweeps",
    "tables": "inputs:measure_tables",
    "thresholds": "thresholds:measure_thresholds",
    "training": "training:measure_time_to_accuracy",
    "training-scale": "training:measure_training_scale",
    "workbook": "inputs:measure_workbook",
}

if __name__ == "__main__":
    name, *arguments = sys.argv[1:] or [""]
    if name not in BENCHMARKS:
        sys.exit(f"{__doc__}\nNAME is one of: {', '.join(BENCHMARKS)}.")
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(pkgutil.resolve_name(f"benchmarks.{BENCHMARKS[name]}"))
    app(arguments, prog_name=f"python -m benchmarks {name}")
