import settings

settings.section("solver")
