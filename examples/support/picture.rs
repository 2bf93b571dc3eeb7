//! Pictures as arrays, with the top row first.

use std::path::Path;

use arraze::prelude::*;
use image::{ColorType, DynamicImage, ImageDecoder, ImageFormat, ImageReader};

use crate::Result;

/// The brightness of a PNG, JPEG or PNM file, turned as its camera asks, with white behind what is transparent.
pub fn load_grey(path: &Path) -> Result<Array2<u8>> {
    let decode = || -> Result<DynamicImage> {
        let mut decoder = ImageReader::open(path)?.with_guessed_format()?.into_decoder()?;
        image::Limits::default().reserve(decoder.total_bytes())?;
        let orientation = decoder.orientation()?;
        let mut picture = DynamicImage::from_decoder(decoder)?;
        picture.apply_orientation(orientation);
        Ok(picture)
    };
    let picture = decode().map_err(|error| format!("cannot read {} as a PNG, JPEG or PNM: {error}", path.display()))?;
    let shape = (picture.height() as usize, picture.width() as usize);
    let on_white = |[grey, opacity]: [u8; 2]| 255 - (u32::from(255 - grey) * u32::from(opacity) / 255) as u8;
    Ok(Array2::from_shape_vec(shape, picture.into_luma_alpha8().pixels().map(|pixel| on_white(pixel.0)).collect())?)
}

/// Saves rows × columns × channels as a PNG file, and says where. One channel is grey; three are red, green and blue.
pub fn save(path: &Path, pixels: ArrayView3<u8>) -> Result {
    let (height, width, channels) = pixels.dim();
    let colours = if channels == 1 { ColorType::L8 } else { ColorType::Rgb8 };
    let bytes: Vec<u8> = pixels.iter().copied().collect();
    image::save_buffer_with_format(path, &bytes, width.try_into()?, height.try_into()?, colours, ImageFormat::Png)
        .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
    println!("picture  {}", path.display());
    Ok(())
}
