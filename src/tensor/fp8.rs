//! The four 8-bit floats, as ONNX defines them.

const SIGN: u8 = 0x80;

#[derive(Clone, Copy)]
pub(crate) struct Fp8 {
    mantissa_bits: i32,
    bias: i32,
    /// The code of the largest finite number.
    largest: u8,
    has_infinities: bool,
    /// Without one, its code is the only NaN.
    has_negative_zero: bool,
}

impl Fp8 {
    pub(super) const E4M3FN: Self = Self {
        mantissa_bits: 3,
        bias: 7,
        largest: 0x7e,
        has_infinities: false,
        has_negative_zero: true,
    };
    pub(super) const E4M3FNUZ: Self = Self {
        mantissa_bits: 3,
        bias: 8,
        largest: 0x7f,
        has_infinities: false,
        has_negative_zero: false,
    };
    pub(super) const E5M2: Self = Self {
        mantissa_bits: 2,
        bias: 15,
        largest: 0x7b,
        has_infinities: true,
        has_negative_zero: true,
    };
    pub(super) const E5M2FNUZ: Self = Self {
        mantissa_bits: 2,
        bias: 16,
        largest: 0x7f,
        has_infinities: false,
        has_negative_zero: false,
    };

    pub(crate) fn largest(self) -> f64 {
        self.decode(self.largest)
    }

    pub(super) fn decode(self, code: u8) -> f64 {
        let magnitude = code & !SIGN;
        let size = if self.has_infinities && magnitude == self.largest + 1 {
            f64::INFINITY
        } else if magnitude > self.largest || (code == SIGN && !self.has_negative_zero) {
            f64::NAN
        } else {
            // Subnormal numbers have the steps of the least exponent.
            let exponent = i32::from(magnitude >> self.mantissa_bits).max(1);
            let steps = i32::from(magnitude) - ((exponent - 1) << self.mantissa_bits);
            f64::from(steps) * power_of_two(exponent - self.bias - self.mantissa_bits)
        };
        if code & SIGN == 0 { size } else { -size }
    }

    /// The code of the nearest number, or the even one of two. What is too large becomes infinite, or NaN
    /// where there are no infinities.
    pub(super) fn encode(self, value: f64) -> u8 {
        let nan = if self.has_negative_zero { !SIGN } else { SIGN };
        if value.is_nan() {
            return nan;
        }
        let size = value.abs().min(2.0 * self.largest());
        let exponent = (exponent_of(size) + self.bias).max(1);
        let steps =
            (size * power_of_two(self.bias + self.mantissa_bits - exponent)).round_ties_even();
        let magnitude = ((exponent - 1) << self.mantissa_bits) + steps as i32;
        let sign = if value.is_sign_negative() { SIGN } else { 0 };
        if magnitude > self.largest.into() {
            if self.has_infinities { sign | (self.largest + 1) } else { nan }
        } else if magnitude == 0 && !self.has_negative_zero {
            0
        } else {
            sign | magnitude as u8
        }
    }
}

const F64_BIAS: i32 = f64::MAX_EXP - 1;
const F64_MANTISSA_BITS: u32 = f64::MANTISSA_DIGITS - 1;

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + F64_BIAS) as u64) << F64_MANTISSA_BITS)
}

fn exponent_of(size: f64) -> i32 {
    (size.to_bits() >> F64_MANTISSA_BITS) as i32 - F64_BIAS
}

#[cfg(test)]
mod tests {
    use super::*;

    const FORMATS: [Fp8; 4] = [Fp8::E4M3FN, Fp8::E4M3FNUZ, Fp8::E5M2, Fp8::E5M2FNUZ];

    #[test]
    fn each_format_has_its_published_range_and_special_codes() {
        assert_eq!(FORMATS.map(Fp8::largest), [448.0, 240.0, 57344.0, 57344.0]);
        assert_eq!(FORMATS.map(|format| format.decode(1).log2()), [-9.0, -10.0, -16.0, -17.0]);
        let nans = |format: Fp8| (0..=u8::MAX).filter(|&code| format.decode(code).is_nan()).count();
        assert_eq!(FORMATS.map(nans), [2, 1, 6, 1]);
        assert_eq!(FORMATS.map(|format| format.encode(-1e9)), [0x7f, 0x80, 0xfc, 0x80]);
        assert_eq!(FORMATS.map(|format| format.encode(-1e-9)), [0x80, 0, 0x80, 0]);
    }

    #[test]
    fn numbers_round_to_the_nearest_code_and_ties_to_the_even_one() {
        for format in FORMATS {
            for code in 0..format.largest {
                let low = format.decode(code);
                let high = format.decode(code + 1);
                let tie = low.midpoint(high);
                let codes = [low, tie.next_down(), tie, tie.next_up(), -high]
                    .map(|value| format.encode(value));
                assert_eq!(codes, [code, code, code + code % 2, code + 1, SIGN | (code + 1)]);
            }
        }
    }
}
