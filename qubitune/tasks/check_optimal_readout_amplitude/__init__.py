"""CheckOptimalReadoutAmplitude."""
