"""Helm, Compose and actionlint, on this repository's files."""

import json
import os
import subprocess
from pathlib import Path

import yaml

from .processes import clean_environment
from .tools import conda

ROOT = Path(__file__).parents[2]
CHART = ROOT / "k8s" / "gpuledger"


def tool(name):
    return conda("deploy-tools-1", "kubernetes-helm=4.2", "docker-compose", "actionlint") / name


def run_tool(name, *arguments, env=None, check=True):
    command = [tool(name), *map(str, arguments)]
    path = {"PATH": f"{tool(name).parent}{os.pathsep}{os.environ['PATH']}"}
    environment = clean_environment(path | (env or {}))
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert result.returncode == 0 or not check, result.stdout + result.stderr
    return result


def render(*arguments):
    text = run_tool("helm", "template", "gpuledger", CHART, "--namespace", "gpuledger", *arguments).stdout
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]


def pod_specs(objects):
    """By component."""
    templates = [each["spec"]["template"] for each in objects if "template" in each.get("spec", {})]
    return {each["metadata"]["labels"]["app.kubernetes.io/component"]: each["spec"] for each in templates}


def compose_config(*arguments, env=None):
    command = ("--env-file", os.devnull, *arguments, "config", "--format", "json")
    return json.loads(run_tool("docker-compose", *command, env=env).stdout)
