# Transforms are computed by the jobs that read a source. These rules write what a transform fits once.


rule weights:
    """Work out the weights from one grid to another."""
    input:
        spec=ancient("{work}/specs/weights/{key}.spec"),
        files=files_of("weights"),
    output:
        receipt="{work}/weights/{key}.pickle",
    log:
        "{work}/logs/weights/{key}.log",
    conda:
        ENVIRONMENT
    threads: threads_of("weights")
    resources:
        mem_mb=memory_of("weights"),
        runtime=minutes_of("weights"),
    params:
        label=label_of("weights"),
        script=script("fit"),
    message:
        "weights: {params.label}"
    shell:
        "{params.script:q} --threads {threads} -- {input.spec:q} {output.receipt:q} 2> {log:q}"


rule climatology:
    """Average train at some times of the year, or put those means together and smooth them."""
    input:
        spec=ancient("{work}/specs/climatology/{key}.spec"),
        files=files_of("climatology"),
        copies=upstream("store", of="climatology"),
        weights=upstream("weights", of="climatology"),
        means=upstream("climatology", of="climatology"),
    output:
        receipt="{work}/climatology/{key}.pickle",
    log:
        "{work}/logs/climatology/{key}.log",
    conda:
        ENVIRONMENT
    threads: threads_of("climatology")
    resources:
        mem_mb=memory_of("climatology"),
        runtime=minutes_of("climatology"),
    params:
        label=label_of("climatology"),
        script=script("fit"),
    message:
        "climatology: {params.label}"
    shell:
        "{params.script:q} --threads {threads} -- {input.spec:q} {output.receipt:q} 2> {log:q}"
