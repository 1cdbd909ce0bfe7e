cmake_minimum_required(VERSION 3.16.3...3.19.7 FATAL_ERROR)

project(PhaseFlow)

#-----------------------------------------------------------------------------
# Extension meta-information. The archives of `make extension` take theirs from here too.
# The REPLACE-WITH addresses are filled in before listing: see docs/slicer-development.md.
set(EXTENSION_HOMEPAGE "REPLACE-WITH-REPOSITORY-URL")
set(EXTENSION_CONTRIBUTORS "The PhaseFlow contributors")
set(EXTENSION_DESCRIPTION "Synthesizes a full heartbeat from one short-axis cardiac MRI stack, completes a damaged cine, or measures a whole one. Every image and value says whether it was acquired or predicted. For non-commercial research only.")
set(EXTENSION_ICONURL "REPLACE-WITH-RAW-FILES-URL/Resources/Icons/PhaseFlowSlicer.png")
set(EXTENSION_SCREENSHOTURLS "REPLACE-WITH-RAW-FILES-URL/Resources/Screenshots/PhaseFlowSlicer.png")
set(EXTENSION_DEPENDS "PyTorch")

#-----------------------------------------------------------------------------
# Extension dependencies
find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

#-----------------------------------------------------------------------------
# Extension modules
add_subdirectory(PhaseFlowSlicer)
## NEXT_MODULE

#-----------------------------------------------------------------------------
# The engine, its weights and the resources go beside the module.
file(GLOB_RECURSE CORE_SCRIPTS CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} PhaseFlowCore/*.py)
file(GLOB_RECURSE CORE_RESOURCES CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
  PhaseFlowCore/*
  Resources/Icons/*.png
  Resources/Terminology/*.json
  Resources/UI/*.ui
  )
list(FILTER CORE_RESOURCES EXCLUDE REGEX "\\.py$|/__pycache__/|/\\.")
list(APPEND CORE_RESOURCES LICENSE)

ctkMacroCompilePythonScript(
  TARGET_NAME PhaseFlowCore
  SCRIPTS "${CORE_SCRIPTS}"
  RESOURCES "${CORE_RESOURCES}"
  DESTINATION_DIR ${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}
  INSTALL_DIR ${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}
  NO_INSTALL_SUBDIR
  )

#-----------------------------------------------------------------------------
include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
