FROM python:3.14-slim

COPY . /source
RUN pip install --no-cache-dir '/source[s3]' && rm -r /source \
    && useradd --create-home --uid 1000 sightdb && install -d -o sightdb /store

USER sightdb
ENV SIGHTDB_HOME=/store NUMBA_CACHE_DIR=/store/kernels SIGHTDB_MODEL_CACHE=/store/models OPENBLAS_NUM_THREADS=1
CMD ["sightdb", "--help"]
