rule store:
    """Copy input into .npy files: a block of the memmap store, or files whose chunks run along time."""
    input:
        spec=ancient("{work}/specs/store/{key}.spec"),
        files=files_of("store"),
        copies=upstream("store", of="store"),
        begun=upstream("moments", of="store"),
        weights=upstream("weights", of="store"),
        climatologies=upstream("climatology", of="store"),
    output:
        receipt="{work}/store/{key}.pickle",
    log:
        "{work}/logs/store/{key}.log",
    conda:
        ENVIRONMENT
    threads: threads_of("store")
    resources:
        mem_mb=memory_of("store"),
        runtime=minutes_of("store"),
    params:
        label=label_of("store"),
        script=script("store"),
    message:
        "store: {params.label}"
    shell:
        "{params.script:q} --threads {threads} -- {input.spec:q} {output.receipt:q} 2> {log:q}"
