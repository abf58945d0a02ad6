load_from:
  - python_module:
      module_name: elmod_assets.definitions
      location_name: elmod
