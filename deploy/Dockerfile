# From the checkout's root: docker build -f deploy/Dockerfile -t overmind .
FROM python:3.12-slim
COPY . /source
RUN pip install --no-cache-dir /source && rm -r /source \
    && useradd --system overmind && install -d -o overmind -m 700 /var/lib/overmind
USER overmind
# Kernels are compiled for the host's own processor at the first start, and kept in the volume.
ENV OVERMIND_HOME=/var/lib/overmind NUMBA_CACHE_DIR=/var/lib/overmind/kernels
VOLUME /var/lib/overmind
ENTRYPOINT ["overmind"]
CMD ["producer", "--wait"]
