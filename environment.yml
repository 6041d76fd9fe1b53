# For machines where you are not root: see docs/install.md.
name: layerprof
channels: [conda-forge, nodefaults]
dependencies:
  - python>=3.11
  - pip
  - gxx>=16
  - binutils
  - make
  - cmake>=4.4
  - ninja
  - pkg-config
  - elfutils
  - liblzma-devel  # these three are what the pkg-config files of elfutils require
  - zlib
  - zstd
  - libhwy
  - nlohmann_json
  - papi
  - valgrind
