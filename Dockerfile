# docker build -t senti-ray:0.1.0 .
# docker build -t senti-ray:0.1.0-cuda --build-arg TORCH=cu132 .
FROM python:3.14-slim
ARG TORCH=cpu
ARG TORCH_INDEX=https://download.pytorch.org/whl/${TORCH}
# g++: gensim is built here, and Triton compiles C whenever it first runs a kernel.
# openssh-client, rsync: the launcher's head sets up each worker from inside this image.
# wget: KubeRay's probes.
RUN apt-get update \
    && apt-get install -y --no-install-recommends g++ openssh-client rsync wget \
    && rm -rf /var/lib/apt/lists/*
ENV PIP_NO_CACHE_DIR=1 RAY_USAGE_STATS_ENABLED=0
WORKDIR /opt/senti-ray
COPY requirements.lock .
RUN pip install --index-url "${TORCH_INDEX}" "$(grep '^torch==' requirements.lock)"
COPY . .
# boto3: the autoscaler on AWS. Without the source, only the installed package can be imported.
RUN pip install --constraint requirements.lock '.[hf,delta,iceberg,mlflow]' boto3 \
    && tools/install-gensim.sh \
    && rm -rf build senti_ray senti_ray.egg-info
# Compiles the kernels, which spares that to each new node that has this machine's processor.
RUN senti-ray predict base "It works."
