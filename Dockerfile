# This file has never been built: no Docker engine was at hand. The wheel that it installs is tested.

# The full image has git, which the build asks for the commit.
FROM python:3.11 AS build
RUN python -m venv /opt/turnout
COPY requirements.txt /source/
RUN /opt/turnout/bin/pip install --no-cache-dir -r /source/requirements.txt
COPY . /source
RUN /opt/turnout/bin/pip install --no-cache-dir /source

FROM python:3.11-slim
COPY --from=build /opt/turnout /opt/turnout
RUN useradd --uid 1000 --create-home turnout && install -d -o turnout -g turnout -m 700 /data
USER turnout
ENV PATH=/opt/turnout/bin:$PATH TURNOUT_HOME=/data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=10s --start-period=30s \
  CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8000, timeout=5); c.request('GET', '/ready'); assert c.getresponse().status == 200"]
ENTRYPOINT ["turnout"]
CMD ["serve", "--host", "0.0.0.0"]
