"""All that is taken from Hydra's private modules, and the reason for its pin below 1.4.

`@hydra.main` cannot be used: a sweep checks and names every job before it launches any.
"""

from pathlib import Path

from hydra import version
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.hydra import Hydra
from hydra._internal.sources_registry import SourcesRegistry
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from omegaconf import OmegaConf

from cl_sweeps.config.schema import GROUPS
from cl_sweeps.config.yaml_files import YamlFolder
from cl_sweeps.manual import MANUAL


class Application(Hydra):
    def __init__(self, main_folder: Path, own_folders: list[Path]) -> None:
        """Files in `own_folders` hide those of the same name in later folders."""
        version.setbase("1.3")
        OmegaConf.register_new_resolver("manual", lambda: str(MANUAL), replace=True)  # for --help
        SourcesRegistry.instance().register(YamlFolder)
        search_path = create_config_search_path(f"{YamlFolder.scheme()}://{main_folder}")
        for folder in own_folders:
            search_path.prepend("command-line", f"{YamlFolder.scheme()}://{folder}", SearchPathQuery(provider="main"))
        super().__init__("cl_sweeps", ConfigLoaderImpl(search_path))

    def list_all_config_groups(self, parent: str = "") -> tuple[str, ...]:
        """For --help, which should not list the internal ones."""
        return GROUPS
