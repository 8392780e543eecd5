name: mysqllab
channels:
  - conda-forge
dependencies:
  - python=3.12
  - mysql-server=8.4
  - mysql-client=8.4
  - pip
  # conda-forge's matplotlib and pyarrow do not solve beside mysql-server 8.4, so Python packages come from pip.
  - pip:
      - cryptography==51.0.1
      - distributed==2026.11.0
      - duckdb==2.0.1
      - hdrhistogram==0.10.8
      - ipykernel==7.4.0
      - jinja2==3.1.6
      - jupyterlab==4.7.0
      - loky==3.7.0
      - matplotlib==3.11.2
      - nbconvert==7.18.0
      - numpy==2.5.5
      - pandas==3.1.2
      - papermill==2.7.0
      - pillow==13.0.0
      - psutil==7.2.2
      - pyarrow==27.0.0
      - pydantic==2.14.4
      - pymysql==1.2.4
      - ruamel.yaml==0.19.1
      - scipy==1.18.1
      - sqlalchemy==2.1.10
      - sqlglot==30.41.0
      - testcontainers==4.15.0
      - tqdm==4.70.2
      - typer==0.29.5
      - xopen==2.1.0
      # Tests and checks
      - django==6.1.4
      - hypothesis==6.177.3
      - import-linter==2.18
      - mypy==2.5.0
      - nbval==0.11.0
      - playwright==1.66.1
      - pytest==9.2.0
      - pytest-xdist==3.9.0
      - ruff==0.17.8
      - -e .
