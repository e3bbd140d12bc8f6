sources:
  spcam:
    files: data/AndKua_aqua_SPCAM3.0.cam2.h1.*.nc
    variables: [TBP, QBP, PS, SOLIN, SHFLX, LHFLX, dTdt_adiabatic, dQdt_adiabatic, SPDT, SPDQ]
    scale: {SPDQ: 2500}  # moistening as the heating that it stands for, in K/s

splits: {train: 0.8, valid: 0.2}

datasets:
  columns:
    kind: columns
    inputs: [TBP, QBP, PS, lat, SOLIN, SHFLX, LHFLX, dTdt_adiabatic, dQdt_adiabatic]
    targets: [SPDT, SPDQ]
    compression: none
