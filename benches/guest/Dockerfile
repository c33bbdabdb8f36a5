# The image for `memlift-bench run --image`, on a cluster other than the lab.
FROM debian:stable-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends gcc libc6-dev
COPY . /src
RUN mkdir /out && for name in load conductor; do gcc -O2 -static -pthread -o /out/$name /src/$name.c; done

FROM scratch
COPY --from=build /out/ /bin/
