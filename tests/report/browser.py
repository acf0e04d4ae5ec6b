"""How to start Chromium: without its own network traffic, and with WebGL on the CPU."""

FLAGS = [
    *("--disable-background-networking", "--disable-component-update", "--disable-quic"),
    *("--use-angle=swiftshader", "--enable-unsafe-swiftshader"),
]
