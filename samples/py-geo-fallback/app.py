try:
    import geo
except ImportError:
    geo = None

print(geo.distance(1, 2))
