# ../conda.yaml, plus what Azure's batch driver needs. A test keeps the two in step.
name: vlscore-batch
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip=26
  # PyPI's torch brings 4 GB of CUDA.
  - pytorch-cpu=2.13.0
  - torchvision=0.28.0=cpu*
  - numba=0.68
  # For PDFs that name a Chinese, Japanese or Korean font and do not embed it.
  - font-ttf-noto-cjk=2.004
  - numpy=2.3.2 # the newest that azureml-dataset-runtime allows
  - pandas=2.3 # Azure's driver imports it
  - pip:
      - av==18.1.1
      - azure-identity==1.17.0 # the newest that azureml-dataprep allows
      - azure-monitor-opentelemetry-exporter==1.0.0b40
      - azure-storage-blob==12.31.1
      - azureml-core==1.61.0.post4
      - azureml-dataset-runtime[fuse]==1.62.0.post1
      - azureml-inference-server-http==1.5.1
      - babel==2.19.0
      - chardet==7.8.0
      - flask==3.1.3
      - greenlet==3.5.6
      - gunicorn==27.0.1
      - hijridate==2.6.0
      - httpx2==2.18.2
      - huggingface-hub==2.8.0
      - jinja2==3.1.6
      - jsonschema==4.26.0
      - llguidance==1.9.1
      - markdown-it-py==4.4.0
      - num2words==0.5.14
      - openpyxl==3.1.5
      - onnxruntime==1.32.0
      - opencv-python-headless==5.1.0.95
      - opentelemetry-exporter-prometheus==0.54b0
      - pillow==13.0.0
      - pillow-heif==1.9.0
      - prometheus-client==0.27.0
      - psutil==7.2.2
      - pydantic==2.12.5
      - pydantic-settings==2.16.4
      - pylatexenc==2.11
      - pypdfium2==5.15.2
      - python-calamine==0.11.0
      - pyyaml==6.0.5
      - qwen-vl-utils==0.0.14
      - rapidfuzz==4.0.1
      - rapidocr==3.10.0
      - regex==2026.12.23
      - rich==15.0.0
      - selectolax==1.0.2
      - tenacity==9.2.1
      - transformers==5.27.1
      - typer==0.29.5
      - xlsxwriter==3.3.7
