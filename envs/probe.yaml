# For the rule `probe`. conda picks a CUDA build of TensorFlow where it sees a GPU, or CONDA_OVERRIDE_CUDA is set.
channels:
  - conda-forge
dependencies:
  - python>=3.11
  - cftime>=1.6.4
  - google-crc32c>=1.6
  - imagecodecs>=2025.3.30
  - jinja2>=3.1
  - numpy>=2.4.5
  - pydantic>=2.11,<3
  - python-isal>=1.8
  - pyyaml>=6.0.3
  - tensorflow>=2.18  # unlike those on PyPI, these builds do not cap NumPy
