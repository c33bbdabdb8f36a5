# The image for `memlift-bench run --image`, on a cluster other than the lab.
FROM debian:stable-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
COPY . /src
WORKDIR /src
RUN mkdir /out && gcc -O2 -static -pthread -o /out/load load.c files.c http.c && gcc -O2 -static -o /out/conductor conductor.c

FROM scratch
COPY --from=build /out/ /bin/
