# A GPU host: conda env create -f environment.yml && conda activate krkgpu
# For a driver older than 580, set cuda-version to ">=12.2,<13".
name: krkgpu
channels:
  - rapidsai
  - conda-forge
dependencies:
  - python=3.12
  - cuda-version>=13.0,<14
  - cuml=26.10
  - cupy>=14.0.1
  - numpy
  - scikit-learn
  - scipy
  - pandas
  - pyarrow
  - openpyxl
  - xlrd
  - liac-arff
  - matplotlib-base
  - tabulate
  - typer
  - rich
  - joblib
  - threadpoolctl
  - psutil
  - filelock
  - chardet
  - platformdirs
  - msgspec
  - jinja2
  - wrapt
  - pytest
  - hypothesis
  - make
  - pip
  - pip:
      - .
