# From the top of the checkout: docker build -f deploy/Dockerfile -t pennant .
FROM python:3.11-slim

COPY pyproject.toml constraints.txt README.md /src/
# src/pennant links to the next two.
COPY src /src/src
COPY strategy /src/strategy
COPY service /src/service
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[ccxt]' \
    && rm -r /src \
    && useradd --uid 1000 pennant \
    && install -d -o pennant /data

USER pennant
WORKDIR /data
VOLUME /data
EXPOSE 8000

HEALTHCHECK --start-period=10m CMD ["python", "-c", "import httpx, os; httpx.get('http://127.0.0.1:8000/health', headers={'Authorization': 'Bearer ' + os.environ['PENNANT_TOKEN']}).raise_for_status()"]

# It reads /data/config.yaml and stores under /data/pennant-data. It needs PENNANT_TOKEN.
ENTRYPOINT ["pennant"]
CMD ["serve", "--set", "server.host=0.0.0.0"]
