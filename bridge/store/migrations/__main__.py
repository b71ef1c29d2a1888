"""Writes the scripts for new databases again. Run it after adding a version."""

from . import FROM_SCRATCH, upgrade_script

for kind, path in FROM_SCRATCH.items():
    path.write_text(upgrade_script(kind))
