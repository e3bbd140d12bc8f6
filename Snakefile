# Builds config.yaml, or the config given with --configfile. The rules are in workflow/, which your own
# Snakefile can import just as this one does: see docs/guides/workflow.md.

import gridshard
from gridshard.runner import standalone

if workflow.is_main_process:
    settings = standalone.find_config(workflow.config_settings.configfiles, workflow.config_settings.config)
    config.clear()
    config.update(settings=standalone.settings_text(settings))  # Snakemake's report shows it
else:
    settings = standalone.config_on_a_node()


report: "workflow/report/workflow.rst"


module prepare:
    snakefile:
        gridshard.snakefile()
    config:
        settings


use rule * from prepare


include: "workflow/demo.smk"


onstart:
    standalone.on_start()


onsuccess:
    standalone.on_success(settings, workflow.dag_settings.targets)
